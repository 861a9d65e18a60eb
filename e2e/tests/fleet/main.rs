//! One service for many clusters: who may call, what reloads, and what survives an outage.

mod callers;
mod disruptions;
mod monitoring;
mod outages;
mod reload;
mod two_clusters;
