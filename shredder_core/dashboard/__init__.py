"""The dashboard's URL state, panels, widgets and access control. Nothing here imports torch."""
