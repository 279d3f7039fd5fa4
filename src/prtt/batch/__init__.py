"""The work behind `prtt predict`: finding sources, running them, and writing what was found.

Video and drawing are imported where they are used, so that one photo does not wait for them.
"""
