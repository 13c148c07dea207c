//! Weighted rendezvous hashing: the function from a user's key to a variant.
//!
//! Users rely on it across replicas and upgrades, so it never changes. `docs/splitting.md` states
//! it, and golden vectors hold it in place.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A user's key, hashed with the salt.
#[derive(Clone, Copy, Debug, Default)]
pub struct Key(u64);

impl Key {
    pub(crate) fn random() -> Self {
        Self(rand::random())
    }

    /// Tells users apart under one secret, and is too short to say who they are.
    pub(crate) fn pseudonym(self, secret: u64) -> u32 {
        (self.draw(secret.wrapping_mul(0x9e37_79b9_7f4a_7c15)) >> 32) as u32
    }

    /// Tells users apart in 48 bits, which say nothing of their variant.
    pub(crate) fn fingerprint(self) -> u64 {
        self.draw(0) >> 16
    }

    /// This user's draw for one variant or rollout: the SplitMix64 finaliser.
    fn draw(self, tag: u64) -> u64 {
        let z = self.0 ^ tag;
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }
}

/// Assigns keys to weighted variants.
#[derive(Debug)]
pub struct Assigner {
    seed: u64,
    /// The variants of positive weight, by name, so that the first of a tie wins.
    candidates: Box<[Candidate]>,
}

#[derive(Debug)]
struct Candidate {
    index: usize,
    tag: u64,
    weight: f64,
}

impl Candidate {
    /// The key's draw, between 0 and 1.
    fn uniform(&self, key: Key) -> f64 {
        ((key.draw(self.tag) >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    /// Whether its score is the lower by `1 - u <= -ln(u) <= (1 - u) / u`, which spares most keys
    /// the logarithms. The margin is far wider than any rounding.
    fn surely_beats(&self, other: &Self, key: Key) -> bool {
        let (own, others) = (self.uniform(key), other.uniform(key));
        (1.0 - own) * other.weight * (1.0 + 1e-9) < (1.0 - others) * own * self.weight
    }
}

impl Assigner {
    /// Takes the variants' names and weights, in any order.
    pub fn new<'a>(salt: &str, variants: impl IntoIterator<Item = (&'a str, f64)>) -> Self {
        let seed = xxh3_64(salt.as_bytes());
        let mut live: Vec<_> =
            variants.into_iter().enumerate().filter(|(_, (_, weight))| *weight > 0.0).collect();
        live.sort_by_key(|(_, (name, _))| *name);
        let candidates = live.into_iter().map(|(index, (name, weight))| Candidate {
            index,
            tag: xxh3_64_with_seed(format!("v:{name}").as_bytes(), seed),
            weight,
        });
        Self { seed, candidates: candidates.collect() }
    }

    /// The number of variants of positive weight.
    pub(crate) fn live(&self) -> usize {
        self.candidates.len()
    }

    /// Hashes what identifies a user.
    pub fn key(&self, user: &[u8]) -> Key {
        Key(xxh3_64_with_seed(user, self.seed))
    }

    /// The key's variant, as an index into those given to `new`.
    pub fn assign(&self, key: Key) -> Option<usize> {
        match &*self.candidates {
            [only] => Some(only.index),
            [a, b] if a.surely_beats(b, key) => Some(a.index),
            [a, b] if b.surely_beats(a, key) => Some(b.index),
            _ => self.assign_among(key, |_| true),
        }
    }

    /// As if the variants that are not `allowed` had weight 0, which moves only their users.
    pub(super) fn assign_among(&self, key: Key, allowed: impl Fn(usize) -> bool) -> Option<usize> {
        // libm's logarithm gives the same bits on every platform; the system's does not.
        let score = |candidate: &Candidate| -libm::log(candidate.uniform(key)) / candidate.weight;
        let candidates = self.candidates.iter().filter(|candidate| allowed(candidate.index));
        let scores = candidates.map(|candidate| (score(candidate), candidate.index));
        scores.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, index)| index)
    }

    /// The order in which users join the rollout with this id.
    pub fn cohort(&self, rollout_id: &str) -> Cohort {
        Cohort(xxh3_64_with_seed(format!("r:{rollout_id}").as_bytes(), self.seed))
    }
}

/// Takes a percentage of users out of one variant, independently of how they came to it.
#[derive(Clone, Copy, Debug)]
pub struct Cohort(u64);

impl Cohort {
    /// Whether the user is among the first `basis_points` of 10,000.
    pub fn includes(self, key: Key, basis_points: u16) -> bool {
        (u128::from(key.draw(self.0)) * 10_000) >> 64 < u128::from(basis_points)
    }
}
