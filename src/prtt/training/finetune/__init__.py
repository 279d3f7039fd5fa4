"""The recipe that learns a user's own actions and objects."""
