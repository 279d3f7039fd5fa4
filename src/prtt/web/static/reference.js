// The API reference, written out from the server's own OpenAPI schema.
import { h } from "./dom.js";

const BOUNDS = { exclusiveMinimum: "above", minimum: "at least", maximum: "at most" };

const nameOf = (schema) => schema.$ref.split("/").pop();
const card = (title, ...children) => h("section", { className: "card" }, h("h2", {}, title), ...children);
const row = (name, type, description) =>
  h(
    "div",
    { className: "row" },
    h("code", {}, name),
    h("span", { className: "quiet" }, type),
    h("span", {}, description),
  );

export async function reference(limits) {
  const {
    info,
    paths,
    components: { schemas },
  } = await (await fetch("openapi.json")).json();
  const fields = (name) =>
    Object.entries(schemas[name].properties).map(([field, schema]) => row(field, typeOf(schema), describe(schema)));
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      path,
      method,
      ...operation,
      form: operation.requestBody?.content["multipart/form-data"].schema,
    })),
  );

  const requests = operations.map(({ path, method, description, form, responses }) => {
    const upload = form ? `-F file=@${path.endsWith("video") ? "clip.mp4" : "photo.jpg"} ` : "";
    return card(
      `${method.toUpperCase()} ${path}`,
      h("p", {}, description),
      h("pre", { tabIndex: 0 }, `curl ${upload}${new URL(`.${path}`, location)}`),
      ...(form ? [h("h3", {}, "Form fields"), ...fields(nameOf(form))] : []),
      h("h3", {}, "Answers"),
      ...Object.entries(responses).map(([status, answer]) =>
        row(status, typeOf(answer.content["application/json"].schema), answer.description),
      ),
    );
  });
  const ours = Object.entries(schemas.Limits.properties).map(([name, { description }]) =>
    row(name, String(limits[name]), description),
  );
  const forms = new Set(operations.filter(({ form }) => form).map(({ form }) => nameOf(form)));
  const types = Object.keys(schemas)
    .filter((name) => !forms.has(name))
    .flatMap((name) => [h("h3", {}, name), ...fields(name)]);
  const schemaLink = h("p", {}, h("a", { href: "openapi.json" }, "The OpenAPI schema"));
  return [...requests, card("Limits", h("p", {}, info.description), ...ours), card("Types", schemaLink, ...types)];
}

function typeOf(schema) {
  if (schema.$ref) return nameOf(schema);
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" or ");
  if (schema.type === "array") return `${typeOf(schema.items ?? schema.prefixItems[0])}[]`;
  return schema.contentMediaType || schema.format === "binary" ? "file" : schema.type;
}

function describe(schema) {
  const number = schema.anyOf?.[0] ?? schema;
  const bounds = Object.entries(BOUNDS)
    .filter(([key]) => key in number)
    .map(([key, words]) => `${words} ${number[key]}`);
  const usual = typeof schema.default === "number" && `By default, ${schema.default}.`;
  return [schema.description, bounds.length && `It must be ${bounds.join(" and ")}.`, usual].filter(Boolean).join(" ");
}
