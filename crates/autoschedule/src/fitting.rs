//! What `cargo xtask fit` needs: candidates as text, their schedules, and their prices under other weights.

use std::fmt::Write;

use kallitype_ir::{Result, error};
use kallitype_lang::schedule::Schedule;

pub use crate::cpu::CpuWeights;
pub use crate::gpu::GpuWeights;
pub use crate::model::Prices;
use crate::model::{Choice, Chunking, Group, IMPOSSIBLE, Model, Place, Placement, WHOLE_DIMENSION};
pub use crate::problem::Problem;
use crate::search;
pub use crate::weights::Weights;

const PLACES: [(Place, char); 6] = [
    (Place::Inline, 'i'),
    (Place::Root, 'R'),
    (Place::Tile, 'T'),
    (Place::Row, 'W'),
    (Place::Chunk, 'C'),
    (Place::Block, 'B'),
];

impl Problem<'_> {
    /// What the search finds under `prices`, as a word for each node.
    pub fn candidate(&self, prices: Prices<'_>, variation: u64) -> String {
        let model = self.model(prices);
        let choices = search::search(&model, variation);
        let spell =
            |(choice, node): (&Choice, &crate::analysis::Node)| if node.is_input() { "-".into() } else { word(choice) };
        choices.iter().zip(&model.graph.nodes).map(spell).collect::<Vec<_>>().join(" ")
    }

    pub fn schedule(&self, candidate: &str) -> Result<Schedule> {
        let model = self.model(Prices::fitted());
        let written = self.write(&model, &choices(&model, candidate)?)?;
        if !written.unbounded.is_empty() {
            return Err(error!(
                Schedule,
                "the scheduler would repair '{candidate}', since some storage has no constant size"
            ));
        }
        Ok(written.schedule)
    }

    /// The cycles of each candidate under each of `prices`.
    pub fn cycles(&self, candidates: &[&str], prices: &[Prices<'_>]) -> Result<Vec<Vec<f64>>> {
        let model = self.model(Prices::fitted());
        let mut all = Vec::new();
        for candidate in candidates {
            let choices = choices(&model, candidate)?;
            let placement = Placement::new(&model, &choices);
            let mut totals = vec![0.0; prices.len()];
            for nodes in placement.groups(model.graph) {
                let group = Group::new(&model, &placement, &choices, &nodes);
                for (total, prices) in totals.iter_mut().zip(prices) {
                    *total += group.as_ref().map_or(IMPOSSIBLE, |group| search::price(group, *prices));
                }
            }
            all.push(totals);
        }
        Ok(all)
    }
}

/// The place, and then numbers. A tile that covers any dimension is zero, as is what a choice lacks.
fn word(choice: &Choice) -> String {
    let mut word: String =
        PLACES.iter().filter(|(place, _)| *place == choice.place).map(|(_, letter)| letter).collect();
    if choice.place == Place::Inline {
        return word;
    }
    let mut numbers = vec![
        choice.vector_dim as i64,
        choice.packed_dim.map_or(0, |dim| dim as i64 + 1),
        choice.row_dim as i64,
        choice.vector_parts,
        choice.chunking.map_or(0, |chunking| chunking.first as i64),
        choice.chunking.map_or(0, |chunking| chunking.steps),
        choice.reduction_unroll,
        i64::from(choice.is_atomic) + 2 * i64::from(choice.is_flat),
    ];
    numbers.extend(&choice.block);
    numbers.extend(choice.tile.iter().map(|&size| if size >= WHOLE_DIMENSION / 1024 { 0 } else { size }));
    for number in numbers {
        write!(word, ",{number}").expect("a string takes any text");
    }
    word
}

fn choices(model: &Model<'_>, candidate: &str) -> Result<Vec<Choice>> {
    let mut choices = search::all_at_root(model);
    let is_whole = candidate.split(' ').count() == choices.len();
    if !is_whole || !choices.iter_mut().zip(candidate.split(' ')).all(|(choice, word)| read(word, choice).is_some()) {
        return Err(error!(Argument, "'{candidate}' is no candidate for this pipeline"));
    }
    Ok(choices)
}

/// Changes what `word` says of `choice`.
fn read(word: &str, choice: &mut Choice) -> Option<()> {
    if word == "-" {
        return Some(());
    }
    choice.place = PLACES.iter().find(|(_, letter)| word.starts_with(*letter))?.0;
    if choice.place == Place::Inline {
        return Some(());
    }
    let numbers: Vec<i64> = word.split(',').skip(1).map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let (&[vector_dim, packed_dim, row_dim, vector_parts, first, steps, reduction_unroll, flags], sizes) =
        numbers.split_first_chunk()?;
    let (block, tile) = sizes.split_at_checked(choice.block.len()).filter(|(block, tile)| block.len() == tile.len())?;
    *choice = Choice {
        vector_dim: vector_dim as usize,
        packed_dim: (packed_dim as usize).checked_sub(1),
        row_dim: row_dim as usize,
        block: block.into(),
        vector_parts,
        tile: tile.iter().map(|&size| if size == 0 { WHOLE_DIMENSION } else { size }).collect(),
        chunking: (steps > 0).then_some(Chunking { first: first as usize, steps }),
        reduction_unroll,
        is_atomic: flags & 1 != 0,
        is_flat: flags & 2 != 0,
        ..choice.clone()
    };
    Some(())
}
