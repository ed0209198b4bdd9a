//! Selection of the SIMD level, once per process.

use std::sync::LazyLock;

use fearless_simd::Level;
#[cfg(target_arch = "x86_64")]
use fearless_simd::Simd;

/// Returns the levels that this processor supports, with their names, from the widest.
pub fn supported_levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let candidates = [
        ("avx512", best.as_avx512().map(Simd::level)),
        ("avx2", best.as_avx2().map(Simd::level)),
        ("sse4.2", best.as_sse4_2().map(Simd::level)),
        ("baseline", Some(Level::baseline())),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let candidates = [("baseline", Some(best))];
    candidates.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

struct NamedLevel {
    name: &'static str,
    level: Level,
}

static SELECTED_LEVEL: LazyLock<NamedLevel> = LazyLock::new(|| {
    let levels = supported_levels();
    let requested_name = std::env::var("FASTNLP_SIMD").unwrap_or_default();
    let (name, level) =
        *levels.iter().find(|(name, _)| *name == requested_name).unwrap_or(&levels[0]);
    NamedLevel { name, level }
});

/// Returns the level that `FASTNLP_SIMD` names if the processor supports it, or else the widest.
#[inline]
pub fn level() -> Level {
    SELECTED_LEVEL.level
}

/// Returns the name of [`level`].
pub fn level_name() -> &'static str {
    SELECTED_LEVEL.name
}
