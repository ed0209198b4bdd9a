//! The compiled post-processor: the special tokens and type ids around one text or a pair of texts.

use std::collections::BTreeMap;

use super::config::{ByteLevel, Config, PostProcessor, TemplatePart, TemplateToken};
use crate::{Error, Parameter, Result, message};

#[derive(Clone, Copy, PartialEq)]
pub enum SlotContent {
    /// The id of a special token.
    Special(u32),
    /// The index of a text: 0 for the first and 1 for the second.
    Text(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Slot {
    pub content: SlotContent,
    pub type_id: u8,
}

impl Slot {
    fn special(id: u32, type_id: u8) -> Self {
        Self { content: SlotContent::Special(id), type_id }
    }

    fn text(index: usize, type_id: u8) -> Self {
        Self { content: SlotContent::Text(index), type_id }
    }

    pub fn special_id(&self) -> Option<u32> {
        if let SlotContent::Special(id) = self.content { Some(id) } else { None }
    }
}

#[derive(Clone, PartialEq)]
struct SlotLayouts {
    single: Vec<Slot>,
    pair: Vec<Slot>,
}

impl SlotLayouts {
    fn without_special_tokens() -> Self {
        Self { single: vec![Slot::text(0, 0)], pair: vec![Slot::text(0, 0), Slot::text(1, 1)] }
    }

    fn bert(cls: u32, sep: u32) -> Self {
        let single = vec![Slot::special(cls, 0), Slot::text(0, 0), Slot::special(sep, 0)];
        let pair = [&single[..], &[Slot::text(1, 1), Slot::special(sep, 1)]].concat();
        Self { single, pair }
    }

    fn roberta(cls: u32, sep: u32) -> Self {
        let separator = Slot::special(sep, 0);
        let single = vec![Slot::special(cls, 0), Slot::text(0, 0), separator];
        let pair = [&single[..], &[separator, Slot::text(1, 0), separator]].concat();
        Self { single, pair }
    }
}

/// The removal of leading and trailing whitespace from the offsets of tokens.
#[derive(Clone, Copy)]
pub struct OffsetTrimming {
    /// Whether the tokenizer adds a space before the first token.
    pub add_prefix_space: bool,
}

pub struct Template {
    layouts: SlotLayouts,
    /// The special tokens before a single text.
    pub prefix_ids: Vec<u32>,
    /// The special tokens after a single text.
    pub suffix_ids: Vec<u32>,
    pub offset_trimming: Option<OffsetTrimming>,
}

impl Template {
    pub fn new(config: &Config) -> Result<Self> {
        let default_layouts = SlotLayouts::without_special_tokens();
        let mut layouts = default_layouts.clone();
        let mut offset_trimming = None;
        for processor in config.post_processors() {
            let previous_layouts = layouts.clone();
            match *processor {
                PostProcessor::ByteLevel(ByteLevel { add_prefix_space, trim_offsets, .. }) => {
                    offset_trimming = trim_offsets.then_some(OffsetTrimming { add_prefix_space });
                }
                PostProcessor::BertProcessing { sep: (_, sep), cls: (_, cls) } => {
                    layouts = SlotLayouts::bert(cls, sep);
                }
                PostProcessor::RobertaProcessing {
                    sep: (_, sep),
                    cls: (_, cls),
                    trim_offsets,
                    add_prefix_space,
                } => {
                    layouts = SlotLayouts::roberta(cls, sep);
                    offset_trimming = trim_offsets.then_some(OffsetTrimming { add_prefix_space });
                }
                PostProcessor::TemplateProcessing { ref single, ref pair, ref special_tokens } => {
                    layouts = SlotLayouts {
                        single: resolve_slots(single, special_tokens)?,
                        pair: resolve_slots(pair, special_tokens)?,
                    };
                }
                PostProcessor::Sequence { .. } => {}
            }
            if previous_layouts != default_layouts && previous_layouts != layouts {
                return Err(Error::format(
                    "a post_processor with more than one template is not supported",
                ));
            }
        }
        let special_runs: Vec<Option<Vec<u32>>> = layouts
            .single
            .split(|slot| slot.content == SlotContent::Text(0))
            .map(|slots| slots.iter().map(Slot::special_id).collect())
            .collect();
        let Ok([Some(prefix_ids), Some(suffix_ids)]) = <[_; 2]>::try_from(special_runs) else {
            return Err(Error::format(
                "a TemplateProcessing that does not have its text exactly once is not supported",
            ));
        };
        Ok(Self { layouts, prefix_ids, suffix_ids, offset_trimming })
    }

    /// Returns the layout for `text_count` texts, which is 1 or 2.
    pub fn slots(&self, text_count: usize) -> &[Slot] {
        if text_count == 1 { &self.layouts.single } else { &self.layouts.pair }
    }
}

fn resolve_slots(
    parts: &[TemplatePart],
    special_tokens: &BTreeMap<String, TemplateToken>,
) -> Result<Vec<Slot>> {
    let mut slots = Vec::new();
    for part in parts {
        match part {
            TemplatePart::Sequence { id, type_id } => {
                slots.push(Slot::text((id == "B").into(), *type_id));
            }
            TemplatePart::SpecialToken { id, type_id } => {
                let token = special_tokens.get(id).ok_or_else(|| {
                    Error::format(format!("the template's token {id:?} is not defined"))
                })?;
                slots.extend(token.ids.iter().map(|&id| Slot::special(id, *type_id)));
            }
        }
    }
    Ok(slots)
}

/// Returns how many of `max_length` ids remain for the text after `special_count` special tokens.
pub fn compute_text_capacity(max_length: usize, special_count: usize) -> Result<usize> {
    max_length.checked_sub(special_count).ok_or_else(|| {
        Error::invalid(message![
            Parameter::new("max_length"),
            " is {max_length}, but the special tokens alone need {special_count} ids"
        ])
    })
}
