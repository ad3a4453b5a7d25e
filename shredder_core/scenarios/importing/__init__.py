"""From a recipe to a scenario: `draft` decides, `preview` shows, and `build` makes it."""
