"""From a photo to scored interactions."""
