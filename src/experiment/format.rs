//! The stored form of an experiment's counts, the same on disk and in the cluster.
//!
//! It is the line `splitway-counts VERSION`, then the [`Counts`] in postcard's wire format, and then
//! the 64-bit XXH3 of all that, in little-endian order. postcard goes by the order of fields and not
//! by their names, so any change to the types inside needs a new version.

use xxhash_rust::xxh3::xxh3_64;

use super::Counts;
use super::visitors::ARM_SLOTS;
use crate::model::Experiment;

const MAGIC: &str = "splitway-counts ";
const VERSION: u64 = 1;

impl Counts {
    /// A ConfigMap holds this much, and the limits on what is counted keep well within it.
    pub(crate) const LARGEST: usize = 1 << 20;

    pub(super) fn encode(&self) -> Result<Vec<u8>, String> {
        let header = format!("{MAGIC}{VERSION}\n").into_bytes();
        let mut bytes = postcard::to_extend(self, header).map_err(|error| error.to_string())?;
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, String> {
        let unreadable = |cause: &str| format!("the counts are unreadable: {cause}");
        let parts = || {
            let (checked, sum) = bytes.split_last_chunk()?;
            let (header, body) = checked.split_at(memchr::memchr(b'\n', checked)?);
            let version = str::from_utf8(header).ok()?.strip_prefix(MAGIC)?.parse::<u64>().ok()?;
            Some((version, &body[1..], xxh3_64(checked) == u64::from_le_bytes(*sum)))
        };
        match parts().ok_or_else(|| unreadable("they do not start as Splitway's do"))? {
            (VERSION, body, true) => postcard::from_bytes::<Self>(body)
                .ok()
                .filter(|counts| counts.goals.len() <= Experiment::MOST_GOALS)
                .filter(|counts| counts.arms.len() <= ARM_SLOTS)
                .ok_or_else(|| unreadable("their content is malformed")),
            (VERSION, ..) => Err(unreadable("their checksum is wrong")),
            (version, ..) => Err(format!(
                "the counts have format version {version}; this Splitway reads version {VERSION}"
            )),
        }
    }
}
