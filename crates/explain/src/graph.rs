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
/// The widths of a letter of the monospaced font, in a box's first line and its second.
const LETTER: [f64; 2] = [7.6, 6.4];

/// A stage's box, or its track, in one column.
struct Slot {
    stage: usize,
    is_box: bool,
    /// Of its middle.
    y: f64,
}

struct Layout {
    /// The column of each stage.
    homes: Vec<usize>,
    columns: Vec<Vec<Slot>>,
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
        // Counted from the right, for each stage: its own column, and that of its last consumer.
        let (mut own, mut reach) = (vec![0; stages.len()], vec![usize::MAX; stages.len()]);
        for (id, stage) in stages.iter().enumerate().rev() {
            for &producer in &stage.producers {
                (own[producer], reach[producer]) = (own[producer].max(own[id] + 1), reach[producer].min(own[id]));
            }
        }
        let last = own.iter().copied().max().unwrap_or(0);
        let mut columns: Vec<Vec<Slot>> = (0..=last).map(|_| Vec::new()).collect();
        for stage in 0..stages.len() {
            for column in reach[stage].saturating_add(1).min(own[stage])..=own[stage] {
                columns[last - column].push(Slot { stage, is_box: column == own[stage], y: 0.0 });
            }
        }
        let mut layout = Self { homes: own.iter().map(|column| last - column).collect(), columns };
        for _ in 0..4 {
            (0..=last).for_each(|column| layout.settle(stages, column, column.checked_sub(1)));
            (0..last).rev().for_each(|column| layout.settle(stages, column, Some(column + 1)));
        }
        let top = layout.columns.iter().flatten().map(|slot| slot.y - slot.height() / 2.0).fold(f64::MAX, f64::min);
        layout.columns.iter_mut().flatten().for_each(|slot| slot.y += MARGIN - top);
        layout
    }

    /// Moves a column's slots as near as they fit to the mean of their neighbours in the column `towards`.
    fn settle(&mut self, stages: &[Stage<'_>], column: usize, towards: Option<usize>) {
        let mut slots = std::mem::take(&mut self.columns[column]);
        for (slot, towards) in slots.iter_mut().zip(towards.iter().cycle()) {
            let are_joined = |other: &&Slot| {
                let (left, right) = if *towards < column { (*other, &*slot) } else { (&*slot, *other) };
                right.sources(stages).contains(&left.stage)
            };
            let ys: Vec<f64> = self.columns[*towards].iter().filter(are_joined).map(|other| other.y).collect();
            if !ys.is_empty() {
                slot.y = ys.iter().sum::<f64>() / ys.len() as f64;
            }
        }
        slots.sort_by(|a, b| a.y.total_cmp(&b.y));
        // Slots that would overlap form a stack, which goes to the mean of where each would put its top.
        let (mut stacks, mut offsets, mut offset) = (Vec::<(f64, usize)>::new(), Vec::new(), 0.0);
        for slot in &slots {
            offsets.push(offset + slot.height() / 2.0);
            let (mut sum, mut size) = (slot.y - offset - slot.height() / 2.0, 1);
            while let Some(above) = stacks.pop_if(|above| above.0 / above.1 as f64 > sum / size as f64) {
                (sum, size) = (sum + above.0, size + above.1);
            }
            stacks.push((sum, size));
            offset += slot.height() + ROW_GAP;
        }
        let tops = stacks.into_iter().flat_map(|(sum, size)| std::iter::repeat_n(sum / size as f64, size));
        slots.iter_mut().zip(tops.zip(offsets)).for_each(|(slot, (top, offset))| slot.y = (top + offset).round());
        self.columns[column] = slots;
    }

    fn y(&self, stage: usize, column: usize) -> f64 {
        self.columns[column].iter().find(|slot| slot.stage == stage).map_or(0.0, |slot| slot.y)
    }
}

fn labels(stage: &Stage<'_>) -> [String; 2] {
    let size = stage.figures.extents.as_deref().map(|each| extents(each).replace(' ', "")).unwrap_or_default();
    [shortened(stage.symbol.name(), 22), shortened(&size, 24)]
}

pub fn draw(stages: &Stages<'_>) -> String {
    let (all, layout) = (&stages.all[..], Layout::of(&stages.all));
    let (mut spans, mut left) = (Vec::new(), MARGIN);
    for column in &layout.columns {
        let lines =
            column.iter().filter(|slot| slot.is_box).flat_map(|slot| labels(&all[slot.stage]).into_iter().zip(LETTER));
        let width = lines.map(|(line, letter)| line.chars().count() as f64 * letter).fold(40.0, f64::max).ceil()
            + 2.0 * PADDING;
        spans.push((left, left + width));
        left += width + COLUMN_GAP;
    }
    let bottom = layout.columns.iter().flatten().map(|slot| slot.y + slot.height() / 2.0).fold(0.0, f64::max);
    let (width, height) = (left - COLUMN_GAP + MARGIN, bottom + MARGIN);
    let mut svg = format!(
        "<figure><div class=graph tabindex=0><svg width={width} height={height} viewBox='0 0 {width} {height}' role=img \
         aria-label='Stage graph'><marker id=tip viewBox='0 0 6 6' refX=1 refY=3 markerWidth=6 markerHeight=6 \
         markerUnits=userSpaceOnUse><path d='M0 0L6 3L0 6z'/></marker>\n"
    );
    for (id, stage) in all.iter().enumerate() {
        for &producer in &stage.producers {
            let (first, last) = (layout.homes[producer], layout.homes[id]);
            put!(
                svg,
                "<path class=edge data-from={producer} data-to={id} d='M{} {}",
                spans[first].1,
                layout.y(producer, first)
            );
            for (column, &(left, right)) in (first + 1..).zip(&spans[first + 1..=last]) {
                let from = layout.y(producer, column - 1);
                let (to, middle) =
                    (layout.y(if column == last { id } else { producer }, column), left - COLUMN_GAP / 2.0);
                put!(svg, "C{middle} {from} {middle} {to} {} {to}", left - 6.0);
                if column < last {
                    put!(svg, "H{right}");
                }
            }
            svg += "'/>\n";
        }
    }
    for (id, stage) in all.iter().enumerate() {
        let (column, [name, size]) = (layout.homes[id], labels(stage).map(Text));
        let ((left, right), top) = (spans[column], layout.y(id, column) - BOX_HEIGHT / 2.0);
        put!(
            svg,
            "<g class={} data-func={id} transform='translate({left} {top})'><title>{}</title>\
             <rect width={} height={BOX_HEIGHT} rx=7 /><text x={PADDING} y=19>{name}</text>\
             <text class=size x={PADDING} y=34>{size}</text>",
            stage.role.names().0,
            Text(stage.symbol),
            right - left,
        );
        if let Some((_, share)) = stage.profile {
            let length = share * (right - left - 2.0 * PADDING);
            put!(svg, "<rect class=share x={PADDING} y=39 width={length:.1} height=3 rx=1.5 />");
        }
        svg += "</g>\n";
    }
    svg += "</svg></div><figcaption>";
    for (class, meaning) in Role::ALL.into_iter().filter(|role| all.iter().any(|it| it.role == *role)).map(Role::names)
    {
        put!(svg, "<span class='name {class}'>{meaning}</span>");
    }
    if all.iter().any(|stage| stage.profile.is_some()) {
        svg += "<span class='name share'>share of the time</span>";
    }
    svg + "<button class=fit aria-pressed=false hidden>Fit to width</button></figcaption></figure>\n"
}
