"""The data on which our own imputers were designed, under each name that it goes by. The report marks it."""

DESIGN_DATA = (
    "baron_mouse*",
    "mixology_5cl*",
    "pbmc3k*",
    "zeisel*",
    "mouse_cortex",  # the thesis's name for zeisel
    "zheng_sorted*",
    "simulated-droplets",
    "simulated-plates",
    "simulated-close-types",
)
