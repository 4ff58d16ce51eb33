#!/bin/sh
# Makes one throw-away key, and encrypts it in each way that the tests read.
set -e
cd "$(dirname "$0")"
openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out plain.key
seal() {
	name=$1
	shift
	openssl pkcs8 -topk8 -provider legacy -provider default -in plain.key -passout 'pass:pâss word' "$@" -out "$name"
}
for scheme in MD5-DES SHA1-DES SHA1-RC4-128 SHA1-RC4-40 SHA1-3DES; do seal "$scheme.sealed" -v1 "PBE-$scheme"; done
seal aes128-sha1.sealed -v2 aes-128-cbc -v2prf hmacWithSHA1
seal aes192-sha512.sealed -v2 aes-192-cbc -v2prf hmacWithSHA512
seal aes256.sealed -v2 aes-256-cbc
seal des3.sealed -v2 des3
seal rc2.key -v1 PBE-SHA1-RC2-128
openssl ec -in plain.key -aes128 -passout 'pass:pâss word' -out traditional.sealed
# As RocketMQ's own guide makes a key, for the tests against Java.
openssl pkcs8 -topk8 -provider legacy -provider default -in plain.key -passout pass:123456 -v1 PBE-SHA1-RC4-128 -out guide.key
