//! Bridges from Curio, Lotus and Damocles to a coordinator.
