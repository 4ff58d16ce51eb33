package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/goddard-mq/goddard/internal/tools/admin"
)

func (s *session) importUsersCommand() *cobra.Command {
	var root string
	var replace bool
	command := s.command("import-users", "Copy ACL 2.0's users and policies from a running Java broker into a store", 0, 0,
		func(ctx context.Context, c *admin.Client, _ []string) error {
			if root == "" || c.Broker == "" {
				return misuse("give --broker HOST:PORT and --store DIR")
			}
			done, err := c.ImportUsers(ctx, root, replace)
			if err != nil {
				return err
			}
			return list(s, []admin.Imported{done}, nil, "FILE,USERS,WITH POLICIES", func(i admin.Imported) []any {
				return []any{i.File, i.Users, i.WithPolicies}
			})
		})
	command.Long = command.Short + `.

Run it on the broker's machine, as the broker's account, while Java's broker is
running on that store. Sign as a super user. Nothing of Java's is changed.`
	command.Example = "  goddard admin import-users --broker 127.0.0.1:10911 --store ~/store --credentials tools.yml"
	command.Flags().StringVar(&root, "store", "", "the store's root `folder`, which is storePathRootDir")
	command.Flags().BoolVar(&replace, "replace", false, "discard the users that Goddard has in that store")
	return command
}
