//! The model file of an aligner. The names of a direction's arrays start with `forward.` or
//! `reverse.`.

use super::fertility::{FertilityLayout, FertilityModel, WordClasses};
use super::hmm::JumpModel;
use super::model::{Aligner, DirectionModel, Distortion};
use super::options::{AlignerOptions, ModelKind};
use super::prior::{AlignmentPrior, DiagonalPrior, PositionTable};
use crate::collections::{PairTable, Vocabulary};
use crate::io::ModelArchive;
use crate::preprocessor::Preprocessor;
use crate::{Error, Result};

const DIRECTION_NAMES: [&str; 2] = ["forward", "reverse"];

impl Aligner {
    pub const KIND: &str = "aligner";

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(Self::KIND, &self.options);
        self.preprocessor.store(&mut archive);
        self.vocabulary.store(&mut archive);
        self.table.store(&mut archive);
        for (prefix, direction) in DIRECTION_NAMES.iter().zip(&self.directions) {
            store_direction(direction, prefix, &mut archive);
        }
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let options = archive.options::<AlignerOptions>()?;
        let vocabulary = Vocabulary::restore(archive)?;
        let [forward, reverse] = DIRECTION_NAMES
            .map(|prefix| restore_direction(archive, prefix, &options, vocabulary.word_count()));
        Ok(Self {
            directions: [forward?, reverse?],
            table: PairTable::restore(archive)?,
            preprocessor: Preprocessor::restore(archive)?,
            options,
            vocabulary,
        })
    }
}

fn store_direction(direction: &DirectionModel, prefix: &str, archive: &mut ModelArchive) {
    let qualify = |name: &str| format!("{prefix}.{name}");
    archive.put(&qualify("null"), &direction.null_translations);
    archive.put(&qualify("floors"), &direction.floors);
    match &direction.distortion {
        Distortion::Jumps(jumps) => archive.put(&qualify("jumps"), &jumps.weights.to_vec().into()),
        Distortion::Independent(AlignmentPrior::Uniform) => {}
        Distortion::Independent(AlignmentPrior::Diagonal(diagonal)) => {
            archive.put(&qualify("tension"), &vec![diagonal.tension].into());
        }
        Distortion::Independent(AlignmentPrior::Table(table)) => {
            archive.put(&qualify("positions"), &table.probabilities);
            archive.put(&qualify("starts"), &table.offsets);
        }
    }
    if let Some(FertilityModel { layout, table, word_classes, .. }) = &direction.fertility {
        let sizes = vec![layout.class_count as u64, layout.max_length as u64];
        archive.put(&qualify("fertile"), table);
        archive.put(&qualify("shape"), &sizes.into());
        archive.put(&qualify("given_classes"), &word_classes.conditioning);
        archive.put(&qualify("generated_classes"), &word_classes.generated);
    }
    archive.put(&qualify("language_size"), &vec![direction.language_size as u64].into());
}

fn make_size_error() -> Error {
    Error::corrupt_model("the aligner's arrays have inconsistent sizes")
}

fn restore_direction(
    archive: &ModelArchive,
    prefix: &str,
    options: &AlignerOptions,
    word_count: usize,
) -> Result<DirectionModel> {
    let qualify = |name: &str| format!("{prefix}.{name}");
    let get_floats = |name: &str| archive.get::<f32>(&qualify(name));
    let create_diagonal = |tension| DiagonalPrior::new(tension, options.null_probability);
    let distortion = match options.model {
        ModelKind::Hmm | ModelKind::Ibm3 | ModelKind::Ibm4 | ModelKind::Ibm5 => {
            Distortion::Jumps(JumpModel {
                weights: (*get_floats("jumps")?).try_into().map_err(|_| make_size_error())?,
                null_probability: options.null_probability,
            })
        }
        ModelKind::Ibm1 => Distortion::Independent(AlignmentPrior::Uniform),
        ModelKind::FastAlign => {
            let tension = *get_floats("tension")?.first().ok_or_else(make_size_error)?;
            Distortion::Independent(AlignmentPrior::Diagonal(create_diagonal(tension)))
        }
        ModelKind::Ibm2 => Distortion::Independent(AlignmentPrior::Table(PositionTable {
            offsets: archive.get(&qualify("starts"))?,
            probabilities: get_floats("positions")?,
            diagonal: create_diagonal(options.tension),
        })),
    };
    let language_size =
        *archive.get::<u64>(&qualify("language_size"))?.first().ok_or_else(make_size_error)?
            as usize;
    let restore_fertility = || {
        let &[class_count, max_length] = &*archive.get::<u64>(&qualify("shape"))? else {
            return Err(make_size_error());
        };
        let layout = FertilityLayout {
            kind: options.model,
            word_count,
            class_count: class_count as usize,
            max_length: max_length as usize,
        };
        let word_classes = WordClasses {
            conditioning: archive.get(&qualify("given_classes"))?,
            generated: archive.get(&qualify("generated_classes"))?,
        };
        FertilityModel::new(layout, get_floats("fertile")?, word_classes)
            .ok_or_else(make_size_error)
    };
    let fertility = options.model.has_fertility().then(restore_fertility).transpose()?;
    let null_translations = get_floats("null")?;
    let floors = get_floats("floors")?;
    if null_translations.len() != word_count + 1 || floors.len() != word_count + 1 {
        return Err(make_size_error());
    }
    Ok(DirectionModel { null_translations, floors, distortion, fertility, language_size })
}
