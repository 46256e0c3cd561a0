//! The tests that start a browser.

mod browser;
mod dashboard;
