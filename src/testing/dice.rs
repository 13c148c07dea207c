/// SplitMix64. Unlike a library's generator, it gives the same figures after an upgrade.
pub(crate) struct Dice(pub(crate) u64);

impl Dice {
    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// From 0 to just under 1.
    pub(crate) fn fraction(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    /// One of the two nearest whole numbers, with this mean.
    pub(crate) fn round(&mut self, mean: f64) -> u64 {
        (mean + self.fraction()) as u64
    }

    pub(crate) fn chance(&mut self, of: f64) -> bool {
        self.fraction() < of
    }

    /// The time until the next of some independent events, which come `mean` apart.
    pub(crate) fn gap(&mut self, mean: f64) -> f64 {
        -libm::log(1.0 - self.fraction()) * mean
    }

    /// A log-normal number with a median of 1.
    pub(crate) fn spread(&mut self, sigma: f64) -> f64 {
        let normal =
            (2.0 * self.gap(1.0)).sqrt() * libm::cos(std::f64::consts::TAU * self.fraction());
        libm::exp(sigma * normal)
    }

    /// How many of `tries` succeed. For speed, this draws the gaps between successes.
    pub(crate) fn binomial(&mut self, tries: u64, chance: f64) -> u64 {
        let (mut successes, mut tried) = (0, 0.0);
        loop {
            tried += (libm::log(1.0 - self.fraction()) / libm::log1p(-chance)).floor() + 1.0;
            if tried > tries as f64 {
                return successes;
            }
            successes += 1;
        }
    }
}
