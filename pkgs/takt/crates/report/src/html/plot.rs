//! An SVG plot: two axes, and marks placed by their figures. The style sheet gives the looks.

use askama::Template;

use super::axis::Axis;
use crate::figures::latency;

const WIDTH: f64 = 760.0;
const LEFT: f64 = 60.0;
const RIGHT: f64 = 704.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 196.0;
/// What fits to the right of the plot. A longer label reaches into it.
const MARGIN_CHARACTERS: usize = 6;
/// Bars are merged to this grid, which bounds the page's size however long the run.
const COLUMNS: usize = 440;

#[derive(Template)]
#[template(path = "plot.html", config = "src/html/askama.toml")]
pub(super) struct Plot {
    id: &'static str,
    pub caption: String,
    x: Axis,
    y: Axis,
    shapes: Vec<Shape>,
    labels: Vec<Label>,
    legend: Vec<(String, String)>,
}

struct Shape {
    class: String,
    path: String,
}

struct Label {
    class: &'static str,
    x: f64,
    y: f64,
    anchor: &'static str,
    text: String,
}

fn rounded(place: f64) -> f64 {
    (place * 10.0).round() / 10.0
}

impl Plot {
    pub(super) fn new(id: &'static str, x: Axis, y: Axis) -> Self {
        Self {
            id,
            caption: String::new(),
            x,
            y,
            shapes: Vec::new(),
            labels: Vec::new(),
            legend: Vec::new(),
        }
    }

    fn x_of(&self, value: &f64) -> f64 {
        rounded(LEFT + self.x.share(*value) * (RIGHT - LEFT))
    }

    fn y_of(&self, value: &f64) -> f64 {
        rounded(BOTTOM - self.y.share(*value) * (BOTTOM - TOP))
    }

    fn draw(&mut self, class: &str, path: String) {
        if !path.is_empty() {
            let class = class.into();
            self.shapes.push(Shape { class, path });
        }
    }

    /// Adds to the legend, if anything of that class was drawn.
    pub(super) fn explain(&mut self, class: &str, meaning: &str) {
        if self.shapes.iter().any(|shape| shape.class == class) {
            self.legend.push((class.into(), meaning.into()));
        }
    }

    /// Each bar is `(from, to, height)`. Where bars share a column the tallest shows, so a
    /// single spike is never averaged away.
    pub(crate) fn bars(&mut self, class: &str, bars: impl IntoIterator<Item = (f64, f64, f64)>) {
        let column = |value: f64| (self.x.share(value) * COLUMNS as f64).round() as usize;
        let mut heights = [0.0f64; COLUMNS + 1];
        for (from, to, height) in bars {
            let first = column(from).min(COLUMNS - 1);
            for tallest in &mut heights[first..column(to).max(first + 1)] {
                *tallest = tallest.max(height);
            }
        }
        let (mut path, mut last_y) = (String::new(), BOTTOM);
        for (column, height) in heights.iter().enumerate() {
            let x = rounded(LEFT + (RIGHT - LEFT) * column as f64 / COLUMNS as f64);
            let y = self.y_of(height);
            match (y == last_y, last_y == BOTTOM) {
                (true, _) => {}
                (false, true) => path += &format!("M{x} {BOTTOM}V{y}"),
                (false, false) => path += &format!("H{x}V{y}"),
            }
            last_y = y;
        }
        self.draw(class, path);
    }

    /// A line that holds each height until the next point, and the last until `end`.
    pub(super) fn steps(
        &mut self,
        class: &str,
        points: impl IntoIterator<Item = (f64, f64)>,
        end: f64,
    ) {
        let place = |(x, y)| (self.x_of(&x), self.y_of(&y));
        let mut places: Vec<_> = points.into_iter().map(place).collect();
        places.dedup_by_key(|&mut (_, y)| y);
        if let Some(((x, y), rest)) = places.split_first() {
            let rises: String = rest.iter().map(|(x, y)| format!("H{x}V{y}")).collect();
            self.draw(class, format!("M{x} {y}{rises}H{}", self.x_of(&end)));
        }
    }

    pub(crate) fn dot(&mut self, class: &str, x: f64, y: f64) {
        let (x, y) = (self.x_of(&x), self.y_of(&y));
        self.draw(class, format!("M{x} {y}m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"));
    }

    /// A line across the plot at a latency on the x axis. Labels of different rows cannot collide.
    pub(crate) fn mark_x(&mut self, class: &'static str, latency_us: f64, row: u8) {
        let (x, y) = (self.x_of(&latency_us), TOP - 6.0 + 20.0 * f64::from(row));
        self.draw(class, format!("M{x} {BOTTOM}V{}", TOP.max(y + 4.0)));
        let anchor = if x < LEFT + 60.0 { "start" } else { "middle" };
        let text = format!("{class} {}", latency(Some(latency_us)));
        self.labels.push(Label {
            class,
            x: x.min(RIGHT - 20.0),
            y,
            anchor,
            text,
        });
    }

    /// Its label stands in the margin, where no bar can cover it.
    pub(crate) fn mark_y(&mut self, class: &'static str, latency_us: f64) {
        let y = self.y_of(&latency_us);
        self.draw(class, format!("M{LEFT} {y}H{RIGHT}"));
        for (y, text) in [
            (y - 3.0, class.into()),
            (y + 11.0, latency(Some(latency_us))),
        ] {
            let (x, anchor) = match text.chars().count() {
                ..=MARGIN_CHARACTERS => (RIGHT + 4.0, "start"),
                _ => (WIDTH - 2.0, "end"),
            };
            self.labels.push(Label {
                class,
                x,
                y,
                anchor,
                text,
            });
        }
    }
}
