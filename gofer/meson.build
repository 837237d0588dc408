# The Gofers.
