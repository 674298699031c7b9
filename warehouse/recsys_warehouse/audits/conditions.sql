-- Every entry meets the rules that depend on its user.
select is_met from conditions where is_met is not true
