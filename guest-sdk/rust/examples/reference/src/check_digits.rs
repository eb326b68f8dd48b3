//! Check digits of card and account numbers.

/// Reports whether a card number ends in the right check digit. Spaces and
/// hyphens may group the digits.
pub fn luhn_valid(card: &str) -> bool {
    // The sum of the digits of twice each digit.
    const DOUBLED: [usize; 10] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
    let value = |byte: u8| usize::from(byte).wrapping_sub(usize::from(b'0'));

    // Each turn of a loop costs fuel, so plain digits go eight at a time, a byte each.
    const BYTES: u64 = 0x0101_0101_0101_0101;
    const EVEN_BYTES: u64 = 0x0001_0001_0001_0001;
    let (mut sum, mut rest) = (0, card.as_bytes());
    while let Some((head, eight)) = rest.split_last_chunk() {
        let digits = u64::from_le_bytes(*eight) ^ (BYTES * 0x30);
        if (digits | digits.wrapping_add(BYTES * 0x76)) & (BYTES * 0x80) != 0 {
            break;
        }
        // Twice a digit above 4 has two digits, whose sum is 9 less.
        let twice = digits & (EVEN_BYTES * 0xff);
        let carries = ((twice + EVEN_BYTES * 3) >> 3) & EVEN_BYTES;
        sum += (digits + twice - 9 * carries).wrapping_mul(BYTES) >> 56;
        rest = head;
    }
    let mut digits = card.len() - rest.len();
    for &byte in rest.iter().rev() {
        sum += match value(byte) {
            digit @ 0..=9 if digits % 2 == 1 => DOUBLED[digit],
            digit @ 0..=9 => digit,
            _ if byte == b' ' || byte == b'-' => continue,
            _ => return false,
        } as u64;
        digits += 1;
    }
    digits > 1 && sum % 10 == 0
}

/// Reports whether an IBAN has the right shape and check digits. Spaces and case do not matter.
pub fn iban_valid(iban: &str) -> bool {
    let mut bytes = iban.bytes().filter(|&byte| byte != b' ');
    let head = [(); 4].map(|()| bytes.next().unwrap_or(0));
    let (country, check) = head.split_at(2);
    if !country.iter().all(u8::is_ascii_alphabetic) || !check.iter().all(u8::is_ascii_digit) {
        return false;
    }
    let (mut remainder, mut length) = (0, 0);
    for byte in bytes.chain(head) {
        let Some(value) = char::from(byte).to_digit(36) else {
            return false;
        };
        let scale = if value < 10 { 10 } else { 100 };
        remainder = (remainder * scale + value) % 97;
        length += 1;
    }
    (15..=34).contains(&length) && remainder == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn luhn() {
        for card in ["4111111111111111", "3782 822463-10005", "79927398713", "00"] {
            assert!(luhn_valid(card), "{card}");
        }
        for card in ["4111111111111112", "4111x111111111111", "0", "0 -", ""] {
            assert!(!luhn_valid(card), "{card}");
        }
    }

    #[test]
    fn iban() {
        for iban in [
            "GB82 WEST 1234 5698 7654 32",
            "gb82west12345698765432",
            "NO9386011117947",
        ] {
            assert!(iban_valid(iban), "{iban}");
        }
        for iban in [
            "GB83WEST12345698765432",
            "GB82-WEST12345698765432",
            "GB8",
            "",
        ] {
            assert!(!iban_valid(iban), "{iban}");
        }
    }
}
