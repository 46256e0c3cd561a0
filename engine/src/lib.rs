//! Joins Filecoin's circuits to the prover, the coordinator and the worker.
