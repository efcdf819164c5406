"""Tables, figures, error diagnosis and the report page."""
