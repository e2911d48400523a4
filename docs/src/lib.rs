//! The manual, whose samples compile as doctests.
