//! CEL as Kubernetes runs it, with a cost budget.
