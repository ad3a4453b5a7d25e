"""From a recipe to a scenario: `draft` makes the decisions, `preview` shows them, and `build` carries them out."""
