//! Draws the stages as a graph that flows from left to right.
//!
//! Each stage is in the column just before its first consumer. On its way to later ones it takes a narrow slot in
//! each column, so that no edge crosses a box and all edges from one stage share a track.

use crate::html::{Text, extents, put, shortened};
use crate::stages::{Role, Stage, Stages};

const BOX_HEIGHT: f64 = 46.0;
const ROW_GAP: f64 = 12.0;
const COLUMN_GAP: f64 = 40.0;
const MARGIN: f64 = 16.0;
const PADDING: f64 = 10.0;
const LEAST_TEXT_WIDTH: f64 = 40.0;
const ARROW_LENGTH: f64 = 6.0;
/// The widths of a letter of the monospaced font, in a box's first line and its second.
const LETTER_WIDTHS: [f64; 2] = [7.6, 6.4];
/// How often the slots are moved towards their neighbours, from left to right and back.
const SWEEPS: usize = 4;

pub fn draw(stages: &Stages<'_>) -> String {
    let stages = &stages.all[..];
    let layout = Layout::of(stages);
    let width = layout.spans.last().map_or(0.0, |span| span.right) + MARGIN;
    let height = layout.columns.iter().flatten().map(|slot| slot.y + slot.height() / 2.0).fold(0.0, f64::max) + MARGIN;
    let mut svg = format!(
        "<figure><div class=graph tabindex=0><svg width={width} height={height} viewBox='0 0 {width} {height}' role=img \
         aria-label='Stage graph'><marker id=tip viewBox='0 0 6 6' refX=1 refY=3 markerWidth=6 markerHeight=6 \
         markerUnits=userSpaceOnUse><path d='M0 0L6 3L0 6z'/></marker>\n"
    );
    for (id, stage) in stages.iter().enumerate() {
        for &producer in &stage.producers {
            svg += &edge(&layout, producer, id);
        }
    }
    for (id, stage) in stages.iter().enumerate() {
        svg += &stage_box(&layout, id, stage);
    }
    svg + "</svg></div>" + &legend(stages) + "</figure>\n"
}

fn edge(layout: &Layout, producer: usize, consumer: usize) -> String {
    let first = layout.column_of[producer];
    let last = layout.column_of[consumer];
    let mut y = layout.y(producer, first);
    let mut svg =
        format!("<path class=edge data-from={producer} data-to={consumer} d='M{} {y}", layout.spans[first].right);
    for column in first + 1..=last {
        let Span { left, right } = layout.spans[column];
        let next_y = layout.y(if column == last { consumer } else { producer }, column);
        let middle = left - COLUMN_GAP / 2.0;
        put!(svg, "C{middle} {y} {middle} {next_y} {} {next_y}", left - ARROW_LENGTH);
        if column < last {
            put!(svg, "H{right}");
        }
        y = next_y;
    }
    svg + "'/>\n"
}

fn stage_box(layout: &Layout, id: usize, stage: &Stage<'_>) -> String {
    let column = layout.column_of[id];
    let Span { left, right } = layout.spans[column];
    let width = right - left;
    let top = layout.y(id, column) - BOX_HEIGHT / 2.0;
    let [name, size] = labels(stage).map(Text);
    let mut svg = format!(
        "<g class={} data-func={id} transform='translate({left} {top})'><title>{}</title>\
         <rect width={width} height={BOX_HEIGHT} rx=7 /><text x={PADDING} y=19>{name}</text>\
         <text class=size x={PADDING} y=34>{size}</text>",
        stage.role.class(),
        Text(stage.symbol),
    );
    if let Some(measured) = stage.measured {
        let length = measured.share * (width - 2.0 * PADDING);
        put!(svg, "<rect class=share x={PADDING} y=39 width={length:.1} height=3 rx=1.5 />");
    }
    svg + "</g>\n"
}

fn legend(stages: &[Stage<'_>]) -> String {
    let mut html = String::from("<figcaption>");
    for role in Role::ALL {
        if stages.iter().any(|stage| stage.role == role) {
            put!(html, "<span class='name {}'>{}</span>", role.class(), role.meaning());
        }
    }
    if stages.iter().any(|stage| stage.measured.is_some()) {
        html += "<span class='name share'>share of the time</span>";
    }
    html + "<button class=fit aria-pressed=false hidden>Fit to width</button></figcaption>"
}

/// A stage's box, or its track, in one column.
struct Slot {
    stage: usize,
    is_box: bool,
    /// Of its middle.
    y: f64,
}

/// The sides of a column.
#[derive(Clone, Copy)]
struct Span {
    left: f64,
    right: f64,
}

struct Layout {
    /// For each stage.
    column_of: Vec<usize>,
    columns: Vec<Vec<Slot>>,
    /// For each column.
    spans: Vec<Span>,
}

/// Neighbouring slots that would overlap, and so move as one: to the mean of where each would put the column's top.
struct Stack {
    sum_of_tops: f64,
    slots: usize,
}

impl Stack {
    fn top(&self) -> f64 {
        self.sum_of_tops / self.slots as f64
    }
}

impl Slot {
    fn height(&self) -> f64 {
        if self.is_box { BOX_HEIGHT } else { 0.0 }
    }

    /// The stages whose slots in the column before lead here.
    fn sources<'a>(&'a self, stages: &'a [Stage<'_>]) -> &'a [usize] {
        if self.is_box { &stages[self.stage].producers } else { std::slice::from_ref(&self.stage) }
    }
}

impl Layout {
    fn of(stages: &[Stage<'_>]) -> Self {
        // Columns are first counted from the right.
        let mut own_column = vec![0; stages.len()];
        let mut last_consumer = vec![usize::MAX; stages.len()];
        for (id, stage) in stages.iter().enumerate().rev() {
            for &producer in &stage.producers {
                own_column[producer] = own_column[producer].max(own_column[id] + 1);
                last_consumer[producer] = last_consumer[producer].min(own_column[id]);
            }
        }
        let last = own_column.iter().copied().max().unwrap_or(0);
        let mut columns: Vec<Vec<Slot>> = (0..=last).map(|_| Vec::new()).collect();
        for (stage, &own) in own_column.iter().enumerate() {
            for column in last_consumer[stage].saturating_add(1).min(own)..=own {
                columns[last - column].push(Slot { stage, is_box: column == own, y: 0.0 });
            }
        }
        let column_of = own_column.iter().map(|column| last - column).collect();
        let mut layout = Self { column_of, spans: spans(&columns, stages), columns };
        layout.arrange(stages);
        layout
    }

    /// Gives each slot its height.
    fn arrange(&mut self, stages: &[Stage<'_>]) {
        let last = self.columns.len() - 1;
        for _ in 0..SWEEPS {
            pack(&mut self.columns[0]);
            for column in 1..=last {
                self.align(stages, column, column - 1);
            }
            for column in (0..last).rev() {
                self.align(stages, column, column + 1);
            }
        }
        let top = self.columns.iter().flatten().map(|slot| slot.y - slot.height() / 2.0).fold(f64::MAX, f64::min);
        for slot in self.columns.iter_mut().flatten() {
            slot.y += MARGIN - top;
        }
    }

    /// Moves a column's slots as near as they fit to the mean of their neighbours in the column `towards`.
    fn align(&mut self, stages: &[Stage<'_>], column: usize, towards: usize) {
        let mut slots = std::mem::take(&mut self.columns[column]);
        for slot in &mut slots {
            let are_joined = |other: &&Slot| {
                if towards < column {
                    slot.sources(stages).contains(&other.stage)
                } else {
                    other.sources(stages).contains(&slot.stage)
                }
            };
            let ys: Vec<f64> = self.columns[towards].iter().filter(are_joined).map(|other| other.y).collect();
            if !ys.is_empty() {
                slot.y = ys.iter().sum::<f64>() / ys.len() as f64;
            }
        }
        pack(&mut slots);
        self.columns[column] = slots;
    }

    fn y(&self, stage: usize, column: usize) -> f64 {
        self.columns[column].iter().find(|slot| slot.stage == stage).map_or(0.0, |slot| slot.y)
    }
}

/// Sorts a column's slots by height, and moves them as little as it can so that none overlap.
fn pack(slots: &mut [Slot]) {
    slots.sort_by(|a, b| a.y.total_cmp(&b.y));
    let mut stacks: Vec<Stack> = Vec::new();
    // Of each slot's middle from the column's top, were there no gaps.
    let mut offsets = Vec::new();
    let mut height_so_far = 0.0;
    for slot in &*slots {
        offsets.push(height_so_far + slot.height() / 2.0);
        let mut stack = Stack { sum_of_tops: slot.y - height_so_far - slot.height() / 2.0, slots: 1 };
        while let Some(above) = stacks.pop_if(|above| above.top() > stack.top()) {
            stack.sum_of_tops += above.sum_of_tops;
            stack.slots += above.slots;
        }
        stacks.push(stack);
        height_so_far += slot.height() + ROW_GAP;
    }
    let tops = stacks.iter().flat_map(|stack| std::iter::repeat_n(stack.top(), stack.slots));
    for ((slot, top), offset) in slots.iter_mut().zip(tops).zip(offsets) {
        slot.y = (top + offset).round();
    }
}

/// Makes each column as wide as its longest label.
fn spans(columns: &[Vec<Slot>], stages: &[Stage<'_>]) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut left = MARGIN;
    for column in columns {
        let mut text_width = LEAST_TEXT_WIDTH;
        for slot in column.iter().filter(|slot| slot.is_box) {
            for (line, letter_width) in labels(&stages[slot.stage]).iter().zip(LETTER_WIDTHS) {
                text_width = text_width.max(line.chars().count() as f64 * letter_width);
            }
        }
        let right = left + text_width.ceil() + 2.0 * PADDING;
        spans.push(Span { left, right });
        left = right + COLUMN_GAP;
    }
    spans
}

/// The two lines of a stage's box.
fn labels(stage: &Stage<'_>) -> [String; 2] {
    let size = stage.figures.extents.as_deref().map(|each| extents(each).replace(' ', "")).unwrap_or_default();
    [shortened(stage.symbol.name(), 22), shortened(&size, 24)]
}
