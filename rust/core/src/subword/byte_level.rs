//! The two representations of single bytes in a vocabulary: GPT-2's byte-level alphabet, which maps
//! each byte to a printable character, and byte fallback tokens such as `<0x41>`.

/// Printable Latin-1 bytes map to themselves. The other bytes map to U+0100 and up, in order.
pub const BYTE_TO_CHAR: [char; 256] = {
    let mut table = ['\0'; 256];
    let mut next_code_point = 256;
    let mut byte = 0;
    while byte < 256 {
        let is_printable = matches!(byte, 0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff);
        let code_point = if is_printable { byte as u32 } else { next_code_point };
        table[byte] = char::from_u32(code_point).unwrap();
        next_code_point += !is_printable as u32;
        byte += 1;
    }
    table
};

const CHAR_TO_BYTE: [Option<u8>; 324] = {
    let mut table = [None; 324];
    let mut byte = 0;
    while byte < 256 {
        table[BYTE_TO_CHAR[byte] as usize] = Some(byte as u8);
        byte += 1;
    }
    table
};

/// Returns the byte that `character` represents, if it is in the byte-level alphabet.
#[inline]
pub fn char_to_byte(character: char) -> Option<u8> {
    *CHAR_TO_BYTE.get(character as usize)?
}

/// Maps `bytes` to the byte-level alphabet.
pub fn encode_byte_level(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| BYTE_TO_CHAR[byte as usize]).collect()
}

/// Appends the bytes that `token` represents. A token that has a character outside the byte-level
/// alphabet represents its UTF-8 encoding.
pub fn decode_byte_level(token: &str, bytes: &mut Vec<u8>) {
    let start = bytes.len();
    for character in token.chars() {
        let Some(byte) = char_to_byte(character) else {
            bytes.truncate(start);
            return bytes.extend_from_slice(token.as_bytes());
        };
        bytes.push(byte);
    }
}

pub fn format_fallback_token(byte: u8) -> String {
    format!("<0x{byte:02X}>")
}

pub fn parse_fallback_token(token: &str) -> Option<u8> {
    let digits = token.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}
