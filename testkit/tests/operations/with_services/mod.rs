//! The tests that start a browser.

mod accounts;
mod browser;
mod dashboard;
