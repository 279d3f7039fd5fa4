"""Networks that come from the model hub and are never trained here."""
