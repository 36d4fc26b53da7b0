package awsauth

import (
	"cmp"
	"context"
	"os"

	"github.com/aws/aws-sdk-go-v2/config"
)

// DefaultRegion returns the region in the environment or in ~/.aws/config, if there is one. It uses no network.
func DefaultRegion() string {
	return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), profileRegion())
}

func profileRegion() string {
	profile, _ := config.LoadSharedConfigProfile(context.Background(), cmp.Or(os.Getenv("AWS_PROFILE"), "default"), func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles = []string{cmp.Or(os.Getenv("AWS_CONFIG_FILE"), config.DefaultSharedConfigFilename())}
		o.CredentialsFiles = []string{}
	})
	return profile.Region
}
