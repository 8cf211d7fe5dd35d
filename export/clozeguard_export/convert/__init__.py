"""From a model to its graphs. `exporter` takes it through `sources`, a route and the checks."""
