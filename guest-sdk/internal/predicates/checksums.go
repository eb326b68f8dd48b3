package predicates

// LuhnValid reports whether a card number ends in the right check digit.
// Spaces and hyphens may group the digits.
func LuhnValid(card string) bool {
	sum, digits := 0, 0
	for i := len(card) - 1; i >= 0; i-- {
		if card[i] == ' ' || card[i] == '-' {
			continue
		}
		digit := card[i] - '0'
		if digit > 9 {
			return false
		}
		if digits%2 == 1 {
			digit = doubled[digit]
		}
		sum += int(digit)
		digits++
	}
	return digits > 1 && sum%10 == 0
}

// doubled holds the sum of the digits of twice each digit.
var doubled = [10]byte{0, 2, 4, 6, 8, 1, 3, 5, 7, 9}

// IBANValid reports whether an account number has the shape and the check digits
// of an IBAN. Spaces may group its characters, and letters may have either case.
func IBANValid(iban string) bool {
	// The first four characters count last, and always spell six digits.
	head, rest, length := 0, 0, 0
	for i := range len(iban) {
		c := lower(iban[i])
		if c == ' ' {
			continue
		}
		to := &rest
		if length < 4 {
			to = &head
		}
		switch {
		case 'a' <= c && c <= 'z' && length != 2 && length != 3:
			*to = (*to*100 + int(c-'a') + 10) % 97
		case '0' <= c && c <= '9' && length >= 2:
			*to = (*to*10 + int(c-'0')) % 97
		default:
			return false
		}
		length++
	}
	return 15 <= length && length <= 34 && (rest*1_000_000+head)%97 == 1
}

// Checksum returns the sum of the bytes.
func Checksum(data []byte) float64 {
	var sum uint64
	for _, b := range data {
		sum += uint64(b)
	}
	return float64(sum)
}
