//! Conversions between the API's messages and the engine's types.

pub mod decision;
pub mod facts;
pub mod plan;
pub mod quota;
pub mod request;
