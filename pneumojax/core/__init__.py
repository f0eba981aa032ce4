"""What every layer uses: errors, settings, the cache, outputs and progress."""
