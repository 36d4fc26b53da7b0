package cli

func (c *historyCommand) addGroupFlag() {}
