//! Digests that name files and shortened tools.

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

/// SHA-256 of a sequence, in hexadecimal. Moving bytes from one part to the next changes it.
pub(crate) fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    HEXLOWER.encode(&hash.finalize())
}
