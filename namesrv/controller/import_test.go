package controller

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sampleExport = `{"format":1,"source":"dledger","quorum":"q","members":["n0"],"member":"n0","term":1,"index":5,"groups":[
{"cluster":"C","name":"a","nextId":3,"members":[{"id":1,"addr":"h:1"},{"id":2,"addr":"h:2"}],"master":2,"epoch":4,"inSync":[1,2],"inSyncEpoch":9}]}`

func TestABadExportIsNamed(t *testing.T) {
	for want, edit := range map[string][2]string{
		"has format 2":             {`"format":1`, `"format":2`},
		`unknown field "epock"`:    {`"epoch"`, `"epock"`},
		"not in the in-sync set":   {`[1,2]`, `[1]`},
		"in-sync id 3":             {`[1,2]`, `[2,3]`},
		"broker id 1 is below 1, ": {`"id":2`, `"id":1`},
		"a group is null":          {`"groups":[`, `"groups":[null,`},
		"not one of its quorum":    {`"member":"n0"`, `"member":"n1"`},
		"this is not what":         {`]}`, ``},
	} {
		_, err := decodeExport([]byte(strings.Replace(sampleExport, edit[0], edit[1], 1)))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzDecodeExport(f *testing.F) {
	f.Add([]byte(sampleExport))
	f.Fuzz(func(t *testing.T, text []byte) {
		if e, err := decodeExport(text); err == nil {
			for _, g := range e.Groups {
				require.NoError(t, g.Check())
			}
		}
	})
}
