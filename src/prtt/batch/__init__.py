"""The work behind `prtt predict`: finding sources, running them, and writing what was found."""
