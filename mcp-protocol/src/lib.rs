//! Model Context Protocol messages, typed and raw, for every revision.
