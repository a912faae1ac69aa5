"""Learn term weights: `matrix` holds the terms, `linear` fits them, `stacking` adds the trees."""
