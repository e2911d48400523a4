//! Tests that span the crates, and the conformance fixtures.
