// The API reference, written out from the server's own OpenAPI schema.
import { $, element } from "./dom.js";

const { paths, components } = await (await fetch("openapi.json")).json();
const nameOf = (schema) => schema.$ref.split("/").pop();

function typeOf(schema) {
  if (schema.$ref) return nameOf(schema);
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" or ");
  if (schema.type === "array") return `${typeOf(schema.items ?? schema.prefixItems[0])}[]`;
  return schema.contentMediaType || schema.format === "binary" ? "file" : schema.type;
}

const row = (name, type, description) =>
  element("div", { className: "row" }, element("code", {}, name), element("span", { className: "quiet" }, type),
    element("span", {}, description));

const fields = (name) =>
  Object.entries(components.schemas[name].properties).map(([field, schema]) => {
    const usual = typeof schema.default === "number" ? ` By default, ${schema.default}.` : "";
    return row(field, typeOf(schema), (schema.description ?? "") + usual);
  });

const card = (title, ...children) => element("section", { className: "card" }, element("h2", {}, title), ...children);

const forms = new Set();
for (const [path, methods] of Object.entries(paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    const section = card(`${method.toUpperCase()} ${path}`, element("p", {}, operation.description));
    const form = operation.requestBody?.content["multipart/form-data"].schema;
    const upload = form ? `-F file=@${path.endsWith("video") ? "clip.mp4" : "photo.jpg"} ` : "";
    section.append(element("pre", {}, `curl ${upload}${new URL(`.${path}`, location)}`));
    if (form) {
      forms.add(nameOf(form));
      section.append(element("h3", {}, "Form fields"), ...fields(nameOf(form)));
    }
    section.append(element("h3", {}, "Answers"));
    for (const [status, { content, description }] of Object.entries(operation.responses)) {
      section.append(row(status, typeOf(content["application/json"].schema), description));
    }
    $("reference").append(section);
  }
}
const records = Object.keys(components.schemas).filter((name) => !forms.has(name));
$("reference").append(card("Types", ...records.flatMap((name) => [element("h3", {}, name), ...fields(name)])));
