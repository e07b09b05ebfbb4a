//! The page of a tour.

use anyhow::Result;
use askama::Template;

use super::plot::Plot;
use super::{VERSION, charts};
use crate::table::Table;
use crate::tour::TourResults;

#[derive(Template)]
#[template(path = "tour.html", config = "src/html/askama.toml")]
struct TourPage {
    is_emulated: bool,
    method: String,
    tables: Vec<(String, Table)>,
    remarks: Vec<String>,
    histogram: Option<Plot>,
    maxima: Option<Plot>,
}

pub fn of_tour(results: &TourResults) -> Result<String> {
    let comparison = &results.comparison;
    let page = TourPage {
        is_emulated: results.emulated,
        method: results.method(),
        tables: results.tables(),
        remarks: results.remarks(),
        histogram: charts::histogram_overlay(comparison),
        maxima: (!comparison.stages.is_empty()).then(|| charts::maxima(comparison)),
    };
    Ok(page.render()?)
}
