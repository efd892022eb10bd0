//! Verdicts on calls in an imaginary project.

mod properties;
mod table;
mod world;
