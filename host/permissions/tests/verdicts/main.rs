//! Verdicts on calls in an imaginary project.

mod network;
mod properties;
mod table;
mod world;
