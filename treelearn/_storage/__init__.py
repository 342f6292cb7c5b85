"""Save and load estimators without pickle."""
