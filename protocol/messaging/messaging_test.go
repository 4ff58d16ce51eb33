package messaging

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Apache's Go SDK registers its files and names when it is linked, and a clash is a panic.
func TestApachesNamesStayFree(t *testing.T) {
	ours := 0
	protoregistry.GlobalFiles.RangeFiles(func(f protoreflect.FileDescriptor) bool {
		require.NotContains(t, string(f.Package()), "apache")
		require.NotContains(t, f.Path(), "apache")
		if f.Package() == "goddard.messaging.v2" {
			ours++
		}
		return true
	})
	require.NotZero(t, ours)
}

func TestHandle(t *testing.T) {
	const popCK = "4 1700000000000 60000 3 1 broker-a 2 7"
	h, err := ParseHandle(popCK + " 4096")
	require.NoError(t, err)
	require.Equal(t, Handle{4, 1700000000000, 60000, 3, 1, "broker-a", 2, 7, 4096}, h)
	require.Equal(t, popCK, h.ExtraInfo())
	require.Equal(t, "%RETRY%g_t", h.StoredTopic("t", "g"))
	require.EqualValues(t, 1700000060000, h.Expiry().UnixMilli())

	h, err = ParseHandle(popCK)
	require.NoError(t, err)
	require.EqualValues(t, -1, h.LogOffset)

	h, err = ParseHandle(popCK + " 7 4096")
	require.NoError(t, err)
	require.EqualValues(t, 4096, h.LogOffset)

	for _, bad := range []string{"", "1 2 3", popCK + " x", "4 1 6 3 9 b 2 7", "4 1 6 3 0  2 7", "4 9223372036854775807 6 3 0 b 2 7"} {
		_, err := ParseHandle(bad)
		require.ErrorContains(t, err, "is not a receipt handle", bad)
	}
}

func FuzzHandle(f *testing.F) {
	f.Add("4 1700000000000 60000 3 1 broker-a 2 7 4096")
	f.Fuzz(func(t *testing.T, text string) {
		if h, err := ParseHandle(text); err == nil {
			again, err := ParseHandle(h.String())
			require.NoError(t, err)
			require.Equal(t, h, again)
		}
	})
}

func FuzzTransactionID(f *testing.F) {
	f.Add(TransactionID{"a:b", 4096, 3}.String())
	f.Add("01A2B3")
	f.Fuzz(func(t *testing.T, text string) {
		if id, ok := ParseTransactionID(text); ok {
			again, ok := ParseTransactionID(id.String())
			require.True(t, ok)
			require.Equal(t, id, again)
		}
	})
}
