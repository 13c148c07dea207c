/// Why a request went to another variant than its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Detour {
    /// Its own had no usable endpoint.
    Failover,
    /// The canary failed it, and the baseline served it.
    Rescue,
    /// The canary kept failing, and was not asked.
    HoldBack,
    /// Its own lacked the file.
    File,
}

impl Detour {
    pub(crate) const ALL: [Self; 4] = [Self::Failover, Self::Rescue, Self::HoldBack, Self::File];

    /// The word for it in the access log.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Failover => "failover",
            Self::Rescue => "rescue",
            Self::HoldBack => "held_back",
            Self::File => "file_fallback",
        }
    }
}
