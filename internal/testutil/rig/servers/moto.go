package servers

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"event-exporter/internal/testutil/rig"
)

// cacheJSONPaths runs when moto's Python starts. For each event that a rule of EventBridge
// matches, moto parses the same eight JSONPaths again, which takes up to 160 ms.
const cacheJSONPaths = `
import functools
try:
    import jsonpath_ng.ext
    jsonpath_ng.ext.parse = functools.cache(jsonpath_ng.ext.parse)
except ImportError:
    pass
`

// StartMoto starts an emulator of AWS's services, and returns its URL. It checks no signatures, and has no destinations yet.
func StartMoto(t rig.TB) string {
	t.Helper()
	address := rig.FreeAddress(t)
	cmd := exec.Command(rig.Tool(t, "moto_server"), "--host", "127.0.0.1", "--port", portOf(address))
	// moto holds a client for AWS, which must find no credentials but these, and no metadata server.
	cmd.Env = append(os.Environ(), NoCloudEnv(t)...)
	for name, value := range AWSEnv() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	// Python's client takes an empty variable for a profile's name.
	cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return strings.HasPrefix(variable, "AWS_PROFILE=") })
	startup := rig.WriteFile(t, rig.TempDir(t), "sitecustomize.py", cacheJSONPaths)
	cmd.Env = append(cmd.Env, "PYTHONPATH="+filepath.Dir(startup))
	url := "http://" + address
	rig.StartProcess(t, cmd).WaitUntil(t, "moto to answer", func() bool { return call(http.MethodPost, url+"/moto-api/reset", nil, nil) == nil })
	return url
}
