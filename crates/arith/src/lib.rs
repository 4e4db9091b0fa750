//! Simplification and bounds analysis.
