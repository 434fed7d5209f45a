select 10 as n, '<img src=x onerror=alert(1)> %{1+1}' as note
union all
select 9, null
