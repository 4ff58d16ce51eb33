package certs

// Encrypted private keys: PKCS #8 under PBES1 and PBES2 (RFC 8018) and under the
// schemes of PKCS #12 (RFC 7292), and OpenSSL's older form. RocketMQ's own guide
// makes keys with PBE-SHA1-RC4-128, so the weak schemes are in real use.

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/md5"
	"crypto/pbkdf2"
	"crypto/rc4"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"
	"unicode/utf16"
)

// maxRounds keeps a damaged key from holding up every handshake.
const maxRounds = 10_000_000

var errPassword = errors.New("keyPassword does not decrypt it")

// plainKey returns the first private key of a PEM text, decrypted.
func plainKey(text []byte, password string) ([]byte, error) {
	block, rest := pem.Decode(text)
	for block != nil && !strings.HasSuffix(block.Type, "PRIVATE KEY") {
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return nil, errors.New("it holds no PEM private key")
	}
	var der []byte
	var err error
	switch pkcs8 := block.Type == "ENCRYPTED PRIVATE KEY"; {
	case !pkcs8 && block.Headers["DEK-Info"] == "":
		der = block.Bytes
	case password == "":
		err = errors.New("it is encrypted, and keyPassword is not set")
	case pkcs8:
		der, err = decryptPKCS8(block.Bytes, password)
	default:
		if der, err = x509.DecryptPEMBlock(block, []byte(password)); err != nil { //nolint:staticcheck // Java 5.x reads these
			err = errPassword
		}
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// keyDerivation is how a password becomes a key. Only PBKDF2 has the last two.
type keyDerivation struct {
	Salt    []byte
	Rounds  int
	KeySize int                      `asn1:"optional"`
	HMAC    pkix.AlgorithmIdentifier `asn1:"optional"`
}

func keyDerivationOf(scheme pkix.AlgorithmIdentifier) (s keyDerivation, err error) {
	if err = unmarshal(scheme.Parameters.FullBytes, &s); err == nil && (s.Rounds < 1 || s.Rounds > maxRounds) {
		err = fmt.Errorf("it asks for %d rounds of hashing, and the limit is %d", s.Rounds, maxRounds)
	}
	return s, err
}

func unmarshal(der []byte, into any) error {
	if _, err := asn1.Unmarshal(der, into); err != nil {
		return fmt.Errorf("it is not an encrypted PKCS #8 key: %w", err)
	}
	return nil
}

func unknownScheme(scheme pkix.AlgorithmIdentifier) error {
	return fmt.Errorf("its encryption (OID %s) is not supported: convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`", scheme.Algorithm)
}

func decryptPKCS8(der []byte, password string) ([]byte, error) {
	var sealed struct {
		Scheme pkix.AlgorithmIdentifier
		Data   []byte
	}
	if err := unmarshal(der, &sealed); err != nil {
		return nil, err
	}
	decrypt := decryptOld
	if sealed.Scheme.Algorithm.String() == "1.2.840.113549.1.5.13" {
		decrypt = decryptPBES2
	}
	plain, err := decrypt(sealed.Scheme, sealed.Data, password)
	if err != nil {
		return nil, err
	}
	// The key states its own length, which leaves any padding out.
	var key asn1.RawValue
	var version int
	if _, err := asn1.Unmarshal(plain, &key); err != nil || key.Tag != asn1.TagSequence || unmarshal(key.Bytes, &version) != nil {
		return nil, errPassword
	}
	return key.FullBytes, nil
}

func decryptPBES2(scheme pkix.AlgorithmIdentifier, data []byte, password string) ([]byte, error) {
	var parts struct{ KDF, Cipher pkix.AlgorithmIdentifier }
	if err := unmarshal(scheme.Parameters.FullBytes, &parts); err != nil {
		return nil, err
	}
	if parts.KDF.Algorithm.String() != "1.2.840.113549.1.5.12" { // PBKDF2
		return nil, unknownScheme(parts.KDF)
	}
	s, err := keyDerivationOf(parts.KDF)
	if err != nil {
		return nil, err
	}
	const hmacs, aesModes = "1.2.840.113549.2.", "2.16.840.1.101.3.4.1."
	digest := map[string]func() hash.Hash{
		"": sha1.New, hmacs + "7": sha1.New, hmacs + "8": sha256.New224, hmacs + "9": sha256.New, hmacs + "10": sha512.New384, hmacs + "11": sha512.New,
	}[s.HMAC.Algorithm.String()]
	if digest == nil {
		return nil, unknownScheme(s.HMAC)
	}
	c, known := map[string]struct {
		keySize int
		open    func([]byte) (cipher.Block, error)
	}{
		aesModes + "2": {16, aes.NewCipher}, aesModes + "22": {24, aes.NewCipher}, aesModes + "42": {32, aes.NewCipher},
		"1.2.840.113549.3.7": {24, des.NewTripleDESCipher},
	}[parts.Cipher.Algorithm.String()]
	if !known {
		return nil, unknownScheme(parts.Cipher)
	}
	key, err := pbkdf2.Key(digest, password, s.Salt, s.Rounds, c.keySize)
	if err != nil {
		return nil, err
	}
	return decryptCBC(c.open, key, parts.Cipher.Parameters.Bytes, data)
}

func decryptOld(scheme pkix.AlgorithmIdentifier, data []byte, password string) ([]byte, error) {
	s, err := keyDerivationOf(scheme)
	if err != nil {
		return nil, err
	}
	singleDES := func(digest hash.Hash) ([]byte, error) {
		both := s.rehash(digest, append([]byte(password), s.Salt...))
		return decryptCBC(des.NewCipher, both[:8], both[8:16], data)
	}
	const pkcs5, pkcs12, forKey, forIV = "1.2.840.113549.1.5.", "1.2.840.113549.1.12.1.", 1, 2
	key := func(size int) []byte { return s.pkcs12(password, forKey, size) }
	switch scheme.Algorithm.String() {
	case pkcs5 + "3":
		return singleDES(md5.New())
	case pkcs5 + "10":
		return singleDES(sha1.New())
	case pkcs12 + "1":
		return decryptRC4(key(16), data)
	case pkcs12 + "2":
		return decryptRC4(key(5), data)
	case pkcs12 + "3":
		return decryptCBC(des.NewTripleDESCipher, key(24), s.pkcs12(password, forIV, des.BlockSize), data)
	}
	return nil, unknownScheme(scheme)
}

func (s keyDerivation) rehash(digest hash.Hash, text []byte) []byte {
	for range s.Rounds {
		digest.Reset()
		digest.Write(text)
		text = digest.Sum(nil)
	}
	return text
}

// pkcs12 is the derivation in appendix B of RFC 7292, with SHA-1.
func (s keyDerivation) pkcs12(password string, purpose byte, size int) (out []byte) {
	const width = sha1.BlockSize
	wholeBlocks := func(b []byte) []byte { return bytes.Repeat(b, width)[:(len(b)+width-1)/width*width] }
	var wide []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := slices.Concat(bytes.Repeat([]byte{purpose}, width), wholeBlocks(s.Salt), wholeBlocks(wide))
	for len(out) < size {
		sum := s.rehash(sha1.New(), input)
		out = append(out, sum...)
		for block := range slices.Chunk(input[width:], width) { // add the sum, repeated, and one
			for i, carry := width-1, 1; i >= 0; i-- {
				carry += int(block[i]) + int(sum[i%len(sum)])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return out[:size]
}

func decryptRC4(key, data []byte) ([]byte, error) {
	stream, err := rc4.NewCipher(key)
	if err != nil {
		return nil, err
	}
	plain := make([]byte, len(data))
	stream.XORKeyStream(plain, data)
	return plain, nil
}

func decryptCBC(open func([]byte) (cipher.Block, error), key, iv, data []byte) ([]byte, error) {
	block, err := open(key)
	if err != nil {
		return nil, err
	}
	if len(iv) != block.BlockSize() || len(data)%block.BlockSize() != 0 {
		return nil, errors.New("its encrypted data is cut short")
	}
	plain := make([]byte, len(data))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, data)
	return plain, nil
}
